export const resources: string = `
SELECT;
`;
